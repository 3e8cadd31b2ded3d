apiVersion: apps/v1
kind: Deployment
metadata:
  name: volley-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: volley, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: volley
          command: [worker]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: volley-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: volley, app.kubernetes.io/component: worker}
---
# A worker for each 200,000 waiting messages. Each takes a bind on every SMPP channel, so keep
# maxReplicas, and one more for an upgrade, within what the carriers allow.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: volley-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: volley-worker}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric: {name: volley_backlog_messages}
        target: {type: AverageValue, averageValue: 200k}
  behavior:
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
