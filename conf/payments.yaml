# Watches a fraud model. The scheduler sets `where` and `output.run_id` each night.
data: examples/payments.csv
where: day = '2027-01-01'
task: {type: binary, label: fraud, score: score}
on_missing_label: pending
slices: [country]
search: [country, device, amount]
reference: out/payments
gates:
  - roc_auc >= 0.75
  - roc_auc.change.ci_high >= 0
  - score_psi < 0.2
output: {target: out/payments, run_id: 2027-01-01}
report: out/payments.html
