"""What all corrections share: their effect is shown before it is confirmed, and they are listed afterwards.

Each correction itself belongs to the feature whose rows it changes.
"""
