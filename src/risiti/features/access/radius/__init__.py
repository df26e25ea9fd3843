"""FreeRADIUS: rows in its SQL tables decide the next login, and RFC 5176 requests to a router change a session."""
