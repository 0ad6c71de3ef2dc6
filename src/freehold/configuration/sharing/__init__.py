"""Put the operator's files in force on every machine.

The home that has them publishes them to the database. Every other home keeps a mirror, from
which the same code reads them.
"""
