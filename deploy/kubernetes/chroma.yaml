# The example's vector store. It has no authentication, so it is for a trial only.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: chroma
spec:
  serviceName: chroma
  replicas: 1
  selector:
    matchLabels: { app: chroma }
  template:
    metadata:
      labels: { app: chroma }
    spec:
      automountServiceAccountToken: false
      # Chroma would take CHROMA_PORT=tcp://... for a setting of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10003
        runAsGroup: 10003
        fsGroup: 10003
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: chroma
          image: chromadb/chroma:1.5.9
          ports:
            - { name: http, containerPort: 8000 }
          readinessProbe:
            httpGet: { path: /api/v2/heartbeat, port: 8000 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: memories, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: memories
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: chroma
spec:
  clusterIP: None
  selector: { app: chroma }
  ports:
    - { name: http, port: 8000 }
