"""Sonar and map arithmetic as plain functions, and thin Beam transforms over them."""
