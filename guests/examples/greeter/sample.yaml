apiVersion: greeter.example.com/v1alpha1
kind: Greeting
metadata:
  name: sample
spec:
  name: world
