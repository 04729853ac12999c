apiVersion: apps/v1
kind: Deployment
metadata:
  name: namespacesync
  namespace: namespacesync-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: namespacesync
  template:
    metadata:
      labels:
        app.kubernetes.io/name: namespacesync
      annotations:
        # The account may use any SCC, so that it can grant them. Its own pod needs none of that.
        openshift.io/required-scc: restricted-v2
    spec:
      serviceAccountName: namespacesync
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: namespacesync
          image: namespacesync
          args:
            - --leader-elect
            - --own-namespace=$(POD_NAMESPACE)
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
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
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
