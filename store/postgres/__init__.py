"""The store on PostgreSQL. Only `engine` and `errors` import psycopg.

Postgres     a `Database`: one schema, where SQLite has one file. Its write lock is an advisory lock
dialect      the store's SQL, as PostgreSQL reads it
Callbacks    how a view calls Python, which the server cannot do
Postings     the full-text index, with the ranking that FTS5 has
side_tables  what a recording in a file keeps in other files
Fleet        the sidecars, how far each has shipped, and what is therefore missing
Arrivals     what they have shipped, until it is admitted to the journal in the order of time
Readings     exchanges that one worker has read ahead of the one that links them
"""
