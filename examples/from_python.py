"""Simulate a federation with a custom model on synthetic customers, then use the model.

python examples/from_python.py
"""

import tempfile
from pathlib import Path

import fedmerit
from fedmerit.demo.customers import write_customers

code = Path(__file__).with_name("custom_model.py")

with tempfile.TemporaryDirectory() as scratch:
    customers, out = Path(scratch, "customers.csv"), Path(scratch, "run")
    write_customers(customers, 3000)
    settings = {
        "task": {"label": "tier"},
        "model": {"name": "custom", "code": code},
        "training": {"rounds": 4},
        "split": {"data": customers, "test_samples": 500},
        "groups": [
            {"name": "large", "samples": 1200},
            {"name": "small", "samples": 300},
            {"name": "careless", "samples": 600, "wrong_labels": 0.4},
        ],
    }
    report = fedmerit.simulate(settings, out)
    for site in report.sites:
        print(f"{site.name}: quality {site.quality:.2f}, contribution {site.contribution:.0%}")

    predictions = fedmerit.load_model(out, model_code=code).predict(customers)
    print(f"Customer {predictions.ids[0]} is {predictions.labels[0]}.")
