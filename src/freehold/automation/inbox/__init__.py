"""Unattended work and its reports."""
