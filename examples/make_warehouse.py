"""Write made-up tables for the DMX scripts here: python make_warehouse.py FOLDER

They have the names and some of the columns of Microsoft's Adventure Works warehouse.
"""

import sys
from pathlib import Path

import polars as pl
from make_tutorials import baskets, customers, random, shifts

if __name__ == "__main__":
    folder, count = Path(sys.argv[1] if len(sys.argv) > 1 else "."), 5200
    folder.mkdir(parents=True, exist_ok=True)
    names = {"Income": "YearlyIncome", "Cars": "NumberCarsOwned", "Commute": "CommuteDistance"}
    people = customers(count).rename(names)
    people = people.with_columns(
        MaritalStatus=random.choice(["M", "S"], count),
        Gender=random.choice(["F", "M"], count),
        TotalChildren=random.integers(0, 5, count),
        EnglishOccupation=random.choice(["Clerical", "Management", "Professional"], count),
    )
    people.head(-200).write_csv(folder / "vTargetMail.csv")
    prospects = people.tail(200).drop("BikeBuyer", "Region", "Age", "CommuteDistance")
    names = {"CustomerKey": "ProspectiveBuyerKey", "EnglishOccupation": "Occupation"}
    prospects.rename(names).write_csv(folder / "ProspectiveBuyer.csv")

    names = {
        "ShiftID": "FactCallCenterID",
        "Operators": "TotalOperators",
        "TimePerIssue": "AverageTimePerIssue",
    }
    wages = pl.Series("WageType", random.choice(["weekday", "weekday", "holiday"], 600))
    shifts(600).rename(names).with_columns(wages).write_csv(folder / "FactCallCenter.csv")
    for name, table in zip(("Orders", "LineItems"), baskets(4000), strict=True):
        table.write_csv(folder / f"vAssocSeq{name}.csv")
