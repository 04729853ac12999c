apiVersion: apps/v1
kind: Deployment
metadata:
  name: workload-operator
  namespace: workload-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: workload-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: workload-operator
    spec:
      serviceAccountName: workload-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: manager
          image: workload-operator:dev
          args:
            - --leader-elect
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
          ports:
            - name: metrics
              containerPort: 8080
            - name: probes
              containerPort: 8081
          livenessProbe:
            httpGet:
              path: /healthz
              port: probes
          readinessProbe:
            httpGet:
              path: /readyz
              port: probes
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
