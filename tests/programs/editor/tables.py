import pandas as pd


def main():
    columns = {"age": [31.0, None], "name": ["a", "b"], "count": pd.array([1, None], "Int64")}
    df = pd.DataFrame(columns, index=[1, 0])
    return len(df)  # the stop


main()
