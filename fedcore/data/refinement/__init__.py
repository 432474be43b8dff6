"""How the seed data's schema comes to fit the members' tables. docs/schema.md describes it."""
