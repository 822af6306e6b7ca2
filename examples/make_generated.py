"""Makes the example tables that are generated, and so describe no real people. See README.md in this folder.

Run it with `python examples/make_generated.py`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit


def payments_of(day, random, rows=5000, *, has_troubles=False):
    table = pd.DataFrame(
        {
            "day": day,
            "country": random.choice(["US", "BR", "DE"], rows, p=[0.45, 0.3, 0.25]),
            "device": random.choice(["phone", "desktop", "tablet"], rows, p=[0.5, 0.25, 0.25]),
            "age": random.choice(["18-29", "30-59", "60+"], rows, p=[0.3, 0.5, 0.2]),
            "amount": random.lognormal(4, 0.9, rows).round().astype(int),
        }
    )
    # The first trouble is drift: payments become riskier, and the model sees that.
    risk = random.normal(-3.6, 1.9, rows) + 0.7 * (table.age == "18-29") + 1.1 * has_troubles
    # The second is a fraud that the model does not see, on tablets in one country.
    is_unseen = has_troubles & (table.country == "BR") & (table.device == "tablet") & (random.random(rows) < 0.3)
    table["score"] = expit(risk).round(4).clip(1e-4, 1 - 1e-4)
    table["fraud"] = ((random.random(rows) < expit(risk)) | is_unseen).astype("Int64")
    # The third is that many labels have not arrived.
    table["fraud"] = table["fraud"].mask(has_troubles & (random.random(rows) < 0.4))
    return table


def payments():
    random = np.random.default_rng(2)
    return pd.concat([payments_of(f"2027-01-0{day}", random, has_troubles=day == 3) for day in (1, 2, 3)])


def ads(rows=24_000):
    """The table keeps every click and a tenth of the rest. Both models were trained on such a sample."""
    random = np.random.default_rng(1)
    user = random.integers(0, 1500, rows)
    interest = random.normal(-4, 1.3, rows) + random.normal(0, 0.6, 1500)[user]
    table = pd.DataFrame({"user_id": user, "country": np.array(["US", "BR", "DE"])[user % 3]})
    table["clicked"] = (random.random(rows) < expit(interest)).astype(int)
    for name, noise in (("p_old", 0.9), ("p_new", 0.4)):
        guess = -4 + (interest + 4 + random.normal(0, noise, rows)) * 2 / (2 + noise**2) + noise**2 / 3
        table[name] = expit(guess + np.log(10)).round(4)
    table["p_seconds"] = random.gamma(4, 8, rows).round(1)
    table["seconds"] = (table.p_seconds * random.gamma(6, 1 / 6, rows)).round(1).where(table.clicked == 1)
    return table[(table.clicked == 1) | (random.random(rows) < 0.1)]


if __name__ == "__main__":
    for make in (payments, ads):
        make().to_csv(Path(__file__).with_name(f"{make.__name__}.csv"), index=False)
