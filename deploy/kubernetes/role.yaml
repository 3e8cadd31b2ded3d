# What the three deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: volley}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # VOLLEY_DRAIN_TIMEOUT, 15 s to close, and the API's pause before it stops.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      # A service named volley would add VOLLEY_ variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: volley}
          matchLabelKeys: [app.kubernetes.io/component]
      initContainers:
        # Any number may run at once.
        - name: migrate
          image: volley
          command: [volley, migrate]
          envFrom: &settings [{secretRef: {name: volley}}]
          volumeMounts: &mounts
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/volley/tls, readOnly: true}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: volley
          image: volley
          envFrom: *settings
          env:
            - {name: VOLLEY_OPS_LISTEN, value: ":9090"}
            - {name: GOMEMLIMIT, value: 800MiB}
          ports: [{name: ops, containerPort: 9090}]
          # /healthz asks no server, so an outage restarts nothing.
          startupProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          volumeMounts: *mounts
          securityContext: *confined
      volumes:
        # Uploads wait here.
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: volley-tls, optional: true}}
