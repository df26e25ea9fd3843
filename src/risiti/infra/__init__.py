"""What any program needs: the database, the network, spreadsheets, settings, logs and the audit trail."""
