# A custom resource and a workload, before what they need: go run ./examples/demo -f examples/demo/testdata/operator.yaml
apiVersion: reports.example.com/v1
kind: Report
metadata:
  name: weekly
  namespace: reports
spec:
  title: Café sales
  pages: 3
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reporter
  namespace: reports
spec:
  replicas: 0
  selector:
    matchLabels:
      app: reporter
  template:
    metadata:
      labels:
        app: reporter
    spec:
      containers:
        - name: reporter
          image: example.com/reporter:1.0
          env:
            - name: VERBOSE
              value: "true"
          ports:
            - containerPort: 8080
          resources:
            requests:
              cpu: 0.5
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reports.reports.example.com
spec:
  group: reports.example.com
  scope: Namespaced
  names:
    kind: Report
    plural: reports
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                title:
                  type: string
                pages:
                  type: integer
---
apiVersion: v1
kind: Namespace
metadata:
  name: reports
  labels:
    team: analysts
