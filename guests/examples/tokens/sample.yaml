apiVersion: example.com/v1
kind: Token
metadata:
  name: webhook
spec:
  lifetimeSeconds: 86400
