"""Many sidecars, one recording on PostgreSQL. docs/fleet.md is the user's view.

    recorder -> outbox -> shipper -> arrivals -> admission -> journal -> reading -> linking -> graph
    `-------- each sidecar -------'             `------------------- any worker -----------------'

sidecar     the recorder's side: it fills an outbox, and promises up to when it has seen every call
shipper     empties outboxes into the store, in batches that may be sent twice; `clock` tells it the skew
admission   moves arrivals into the journal in the order of time, up to the earliest promise
reading     turns exchanges into operations ahead of the linking, on every worker that is free
worker      does whichever of these it can lock. It has no state of its own, so nothing needs handing over
mending     gives late calls their place, and retires sidecars that do not come back
importing   copies a recording from a file

PostgreSQL does all the coordinating: advisory locks, which end with their connection, and NOTIFY.
"""
