"""Runs Python code on stand-ins, along every path, and sees everything that the code does with them."""
