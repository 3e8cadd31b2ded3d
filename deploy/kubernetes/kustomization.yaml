# Volley's three roles. The servers are yours to bring. docs/operations.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [api.yaml, scheduler.yaml, worker.yaml]

# Name your own build of the Dockerfile here.
images:
  - name: volley
    newName: volley
    newTag: latest

patches:
  - path: role.yaml
    target: {kind: Deployment}
