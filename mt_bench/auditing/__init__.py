"""What a fitted model does: how far it breaks its constraints, how it treats groups, and why it answers as it does.

`violations.audit` is the way in. It makes an `AuditTarget` of the model and the rows, looks for violations with
`probes`, and asks `proofs` about what they leave open. `importers` reads other libraries' models for both.
"""
