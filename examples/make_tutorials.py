"""Write made-up tables shaped like those of Microsoft's tutorials: python make_tutorials.py FOLDER

customers.csv and prospects.csv are for a mailing, shifts.csv is a call centre's, and orders.csv
and lines.csv are baskets.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

random = np.random.default_rng(2)


def customers(rows: int) -> pl.DataFrame:
    age, cars = random.integers(22, 80, rows), random.integers(0, 5, rows)
    income = 1000 * random.lognormal(4, 0.5, rows).round()
    commute = random.choice(["0-1 Miles", "2-5 Miles", "10+ Miles"], rows)
    log_odds = 1.4 - 0.5 * cars - 0.003 * (age - 40) ** 2 + income / 1e5 - (commute == "10+ Miles")
    return pl.DataFrame(
        {
            "CustomerKey": 11_000 + np.arange(rows),
            "Age": age,
            "Income": income.astype(int),
            "Cars": cars,
            "Commute": commute,
            "Region": random.choice(["Europe", "North America", "Pacific"], rows),
            "BikeBuyer": (random.logistic(size=rows) < log_odds).astype(int),
        }
    )


def shifts(rows: int) -> pl.DataFrame:
    shift, operators = random.choice(["AM", "PM", "night"], rows), random.integers(4, 16, rows)
    calls, seconds = random.poisson(35 * operators + 50), random.normal(80, 14, rows).round()
    grade = (
        0.04 + 0.0015 * (seconds - 50) + 0.03 * (shift == "night") + random.normal(0, 0.015, rows)
    )
    return pl.DataFrame(
        {
            "ShiftID": 1 + np.arange(rows),
            "Shift": shift,
            "Operators": operators,
            "Calls": calls,
            "TimePerIssue": seconds.astype(int),
            "ServiceGrade": grade.clip(0.01).round(2),
        }
    )


def baskets(rows: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    region = random.choice(["Europe", "North America", "Pacific"], rows)

    def bought(chance: np.ndarray | float) -> np.ndarray:
        return random.random(rows) < chance

    held = {"Road Bike": bought(0.3), "Mountain Bike": bought(0.15 + 0.2 * (region == "Pacific"))}
    held["Helmet"] = bought(0.1 + 0.5 * (held["Road Bike"] | held["Mountain Bike"]))
    held["Bottle Cage"] = bought(0.1 + 0.3 * held["Road Bike"])
    held["Water Bottle"] = bought(0.1 + 0.7 * held["Bottle Cage"])
    held["Tube"] = bought(0.25)
    held["Patch Kit"] = bought(0.05 + 0.5 * held["Tube"])
    numbers = np.array([f"SO{50_000 + row}" for row in range(rows)])
    order, product = np.nonzero(np.column_stack(list(held.values())))
    lines = {
        "OrderNumber": numbers[order],
        "Model": np.array(list(held))[product],
        "Quantity": random.geometric(0.7, len(order)),
    }
    return pl.DataFrame({"OrderNumber": numbers, "Region": region}), pl.DataFrame(lines)


if __name__ == "__main__":
    folder, people = Path(sys.argv[1] if len(sys.argv) > 1 else "."), customers(5005)
    people.head(-5).write_csv(folder / "customers.csv")
    prospects = people.tail(5).drop("BikeBuyer", "Region").rename({"Income": "YearlyIncome"})
    prospects.write_csv(folder / "prospects.csv")
    shifts(600).write_csv(folder / "shifts.csv")
    for name, table in zip(("orders", "lines"), baskets(4000), strict=True):
        table.write_csv(folder / f"{name}.csv")
