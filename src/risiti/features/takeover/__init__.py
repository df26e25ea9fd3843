"""Moving an ISP in from PHPNuxBill, daloRADIUS or a router's own secrets.

A reader turns the earlier system into the plain values of `model.py`. `planning.py` compares those with what Risiti and
the network hold, and decides what to make. `takeovers.py` previews and applies that, and `ending.py` switches over or
undoes it.
"""
