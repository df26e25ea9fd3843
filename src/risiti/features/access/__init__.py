"""Makes the network follow subscriptions, in two steps that are each a job.

`logins.py` changes what a subscriber's next login gets. `sessions.py` then updates or ends the sessions that are open.
Both take their decisions from `rules.py`, which is pure, and reach the network only through `backend.Backend`.

A new way to give access is one class that implements `CentralBackend`, and one branch in `backends.py`. MikroTik
routers each keep their own logins, so `mikrotik/writing.py` takes the first step for them, one job a router.
"""
