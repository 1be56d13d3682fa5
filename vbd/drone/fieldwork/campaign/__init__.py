"""Planning a field campaign: zones, parcels, priorities, teams, routes and totals."""
