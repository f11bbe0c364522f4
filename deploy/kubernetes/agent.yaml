# An agent with memtap as a native sidecar, for Kubernetes 1.29 or later.
# A StatefulSet gives each pod a volume of its own: a recording has one writer.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  serviceName: agent
  replicas: 1
  selector:
    matchLabels: { app: agent }
  template:
    metadata:
      labels: { app: agent }
    spec:
      automountServiceAccountToken: false
      # For both containers: the agent is stopped first, and memtap then writes what is left.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # Otherwise each start would make the recording's files readable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }

      initContainers:
        - name: memtap
          image: memtap
          # This makes it a sidecar. The agent starts once the startup probe has passed.
          restartPolicy: Always
          env:
            # Traffic stays on loopback, which only this pod reaches. Probes come to the pod's own address, so the
            # UI port listens there, and asks for a token for all but /healthz and /metrics.
            - { name: MEMTAP_UI_HOST, value: 0.0.0.0 }
            - { name: MEMTAP_ROUTES, value: "store=http://chroma:8000" }
            - { name: MEMTAP_MODE, value: production }
            # Well under the volume's size, since compacting a file needs room for a copy of it.
            - { name: MEMTAP_MAX_SIZE, value: 2GB }
            - { name: MEMTAP_REDACT, value: all }
            - { name: MEMTAP_REDACTION_KEY_FILE, value: /run/secrets/memtap/redaction_key }
            - { name: MEMTAP_ENCRYPTION_KEY_FILE, value: /run/secrets/memtap/encryption_key }
            - { name: MEMTAP_TOKEN_FILE, value: /run/secrets/memtap/token }
          ports:
            - { name: memtap-ui, containerPort: 8878 }
          startupProbe:
            httpGet: { path: /healthz, port: 8878 }
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /healthz, port: 8878 }
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: 8878 }
            timeoutSeconds: 3
            failureThreshold: 6
          resources:
            # No CPU limit: deriving would use it up, and the agent's calls would be throttled with it.
            requests: { cpu: 250m, memory: 384Mi }
            limits: { memory: 3Gi }
          securityContext:
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: recording, mountPath: /data }
            - { name: memtap-keys, mountPath: /run/secrets/memtap, readOnly: true }

      containers:
        - name: agent
          image: agent
          env:
            - { name: OPENAI_BASE_URL, value: "http://127.0.0.1:8877/openai/v1" }
            - { name: CHROMA_URL, value: "http://127.0.0.1:8877/store" }
            - { name: OPENAI_API_KEY_FILE, value: /run/secrets/agent/openai_key }
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            tcpSocket: { port: 8080 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsUser: 10002
            runAsGroup: 10002
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
            - { name: agent-keys, mountPath: /run/secrets/agent, readOnly: true }

      volumes:
        - name: scratch
          emptyDir: {}
        - name: memtap-keys
          secret: { secretName: memtap-keys, defaultMode: 288 } # 0440
        - name: agent-keys
          secret: { secretName: agent-keys, defaultMode: 288 }

  volumeClaimTemplates:
    - metadata:
        name: recording
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: agent
spec:
  clusterIP: None
  selector: { app: agent }
  ports:
    - { name: http, port: 8080 }
