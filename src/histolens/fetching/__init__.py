"""Bringing data to this machine: public downloads, remote folders and archives."""
