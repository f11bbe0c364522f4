"""What an agent believed about a user, and how it came to. The results are JSON as they stand.

users         everyone in the recording, with how much is remembered of each
timeline      one user's memories at any moment, and the moments at which they changed
history       one memory's versions, who wrote each from which words, and the answers that were given it
extractions   what was said, what the extractor proposed, and what became of that
revisions     how one version of a memory differs from the one before
diffs         the same for two texts, word by word
paging        one page of any of these lists

As a user, None stands for no known user: shared documents, and memories that were filed under nobody.
"""
