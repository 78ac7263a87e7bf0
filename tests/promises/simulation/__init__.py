"""A simulated shop, its customers and its agents, for the state machine of promise 7.

Only `driver.py` imports the product. The shop, the exporters and the oracle share no code with it.
"""
