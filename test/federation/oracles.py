"""Answers the cases on standard input with Flower and dp-accounting."""

import json
import sys

import dp_accounting
import numpy as np
from flwr.server.strategy.aggregate import (
    aggregate,
    aggregate_median,
    aggregate_trimmed_avg,
)


def aggregated(case):
    results = [([np.array(update["change"], np.float32)], update["weight"]) for update in case["updates"]]
    return {
        "mean": aggregate(results)[0].tolist(),
        "median": aggregate_median(results)[0].tolist(),
        "trimmed": aggregate_trimmed_avg(results, case["trim"])[0].tolist(),
    }


def epsilon(case):
    accountant = dp_accounting.pld.PLDAccountant(dp_accounting.NeighboringRelation.REPLACE_ONE, 1e-3)
    for noise, rounds in case["stages"]:
        accountant.compose(dp_accounting.GaussianDpEvent(noise), rounds)
    return accountant.get_epsilon(case["delta"])


cases = json.load(sys.stdin)
json.dump({"rounds": list(map(aggregated, cases["rounds"])), "budgets": list(map(epsilon, cases["budgets"]))}, sys.stdout)
