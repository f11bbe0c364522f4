"""Taking personal data out of an exchange before it is stored. No I/O.

leaves      where a body's strings and numbers stand, without parsing it into objects
escapes     what a text says once its escapes are read, and the way back
rewriting   changes what an exchange's texts say, and no other byte
vectors     puts a digest in the place of each vector
"""
