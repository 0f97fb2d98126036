"""A peer user's script: python peer_script.py fit PEER DATA MODEL, or predict MODEL DATA OUT"""

import sys
from pathlib import Path

import cloudpickle
import pandas as pd
from contenders import CONTENDERS


def read(path: str) -> pd.DataFrame:
    return pd.read_csv(path, engine="pyarrow") if path.endswith(".csv") else pd.read_parquet(path)


if __name__ == "__main__":
    job, first, data, out = sys.argv[1:]
    frame = read(data)
    target = frame.pop("y").to_numpy()
    if job == "fit":
        Path(out).write_bytes(cloudpickle.dumps(CONTENDERS[first](frame, target)))
    else:
        scores = pd.DataFrame(cloudpickle.loads(Path(first).read_bytes())(frame)).add_prefix("p_")
        scores.to_csv(out, index=False) if out.endswith(".csv") else scores.to_parquet(out)
