import threading

import suppliers

CURRENCY = "EUR"
PRICES = {}

fetcher = threading.Thread(target=suppliers.fetch, args=(PRICES,))
fetcher.start()
print("ready", flush=True)
fetcher.join()
