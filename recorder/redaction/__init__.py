"""Taking personal data out of an exchange before it is stored.

Redactor    makes an exchange storable: each value that a detector finds becomes a pseudonym
Pseudonym   one word made of a value's kind and its keyed hash, the same for every spelling of the value
Cue         the words that give a value away, such as "my account number is"; `recall` then knows it without them,
            and `earlier` after a restart
Scheme      how a journal is redacted, and with which key
Queries     the same treatment for what somebody types, so that it matches the recording

The detectors are `numbers`, `credentials`, `names`, `patterns` and `opaque`. Below them, and also used by retention:

rewriting   changes what an exchange's texts say, and no other byte; `leaves` finds the texts, `escapes` reads them
vectors     puts a digest in the place of each vector
"""
