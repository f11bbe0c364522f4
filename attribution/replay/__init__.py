"""Sending a recorded model call again, to see what a change would have done. Nothing recorded is ever written to.

Request     a recorded call, with its own body or another
Endpoint    the one address that the user named; it sends a request in its recorded protocol, and keeps the reply
Splice      a change to the text of one message, whichever protocol carries it
Prompt      a recorded prompt and the places of its memories; it gives the splices that add or remove one
Arm         one version of a call, sent once or several times. The control is the call as it was
Plan        the arms that answer one question: what a change does, or whether a verdict holds
Grader      says whether a new reply agrees with the old one, and whether it is right
Conclusion  confirmed, refuted or inconclusive, with the reason
Ablation    each memory's contribution to an answer, from leaving it out
"""
