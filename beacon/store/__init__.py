"""All the SQL that Beacon runs on its own connections, one module for each part of the schema."""
