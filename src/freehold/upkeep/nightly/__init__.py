"""A backup every night, in a folder that an admin picked."""
