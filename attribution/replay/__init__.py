"""Sending a recorded model call again, to see what a change would have done. Nothing recorded is ever written to.

Request     a recorded call, with its own body or another
Endpoint    the one address that the user named; it sends a request in its recorded protocol, and keeps the reply
Splice      a change to the text of one message, whichever protocol carries it
"""
