# kubectl apply -k deploy/kubernetes, once the four files in secrets/ exist. See docs/sidecar.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [agent.yaml, chroma.yaml]

# Build both images, push them, and give their names here.
images:
  - { name: memtap, newName: registry.example.com/memtap, newTag: 0.1.0 }
  - { name: agent, newName: registry.example.com/agent, newTag: 0.1.0 }

secretGenerator:
  - name: memtap-keys
    files: [secrets/redaction_key, secrets/encryption_key, secrets/token]
  - name: agent-keys
    files: [secrets/openai_key]
