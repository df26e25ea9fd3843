"""The owner's daily view: subscribers by state, plan and tag, and one action on a whole selection of them."""
