def fetch(prices):
    import catalog  # noqa: PLC0415

    prices["bolt"] = (3, catalog.CURRENCY)
