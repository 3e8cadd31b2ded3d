apiVersion: apps/v1
kind: Deployment
metadata:
  name: volley-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: volley, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      containers:
        - name: volley
          command: [api]
          ports: [{name: http, containerPort: 8080}]
          lifecycle:
            # Calls keep coming until every node has heard that the pod is going.
            preStop:
              exec: {command: [sleep, "5"]}
---
apiVersion: v1
kind: Service
metadata:
  name: volley
spec:
  selector: {app.kubernetes.io/name: volley, app.kubernetes.io/component: api}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: volley-api
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: volley, app.kubernetes.io/component: api}
