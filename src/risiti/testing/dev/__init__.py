"""What `risiti dev` offers to the tests of a shop: fresh tenants, their payers, their events and their clocks."""
