"""The OpenAPI document: what FastAPI reads from the routes, completed and shaped for client generators.

Nothing imports this package until someone asks for the document.
"""
