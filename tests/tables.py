"""A Dataset's tables as plain Python, to compare with expected rows."""


def rows(data, table, *fields):
    return list(zip(*(data[f"{table}_{field}"].values.tolist() for field in fields), strict=True))
