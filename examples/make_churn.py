"""Write a small made-up table of customers: python examples/make_churn.py FOLDER

churn.csv has the outcome, and new.csv has five more customers without it.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl


def customers(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(1)
    plan = random.choice(["basic", "plus", "pro"], rows, p=[0.5, 0.3, 0.2])
    months, autopay = random.integers(1, 72, rows), random.random(rows) < 0.4
    income = random.lognormal(3.8, 0.4, rows).round(1)
    withheld = random.random(rows) < 0.1
    log_odds = 0.8 - 0.04 * months - 0.9 * autopay - 0.7 * (plan == "pro") + 0.6 * withheld
    return pl.DataFrame(
        {
            "customer_id": [f"C{number:05}" for number in range(1, rows + 1)],
            "plan": plan,
            "months": months,
            "autopay": autopay,
            "income": pl.Series(np.where(withheld, np.nan, income), nan_to_null=True),
            "churn": np.where(random.logistic(size=rows) < log_odds, "yes", "no"),
        }
    )


if __name__ == "__main__":
    folder, table = Path(sys.argv[1] if len(sys.argv) > 1 else "."), customers(2005)
    table.head(-5).write_csv(folder / "churn.csv")
    table.tail(5).drop("churn").write_csv(folder / "new.csv")
