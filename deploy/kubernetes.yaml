# One replica with SQLite. Build the Dockerfile, push it, and name it under `image`. Then:
#
#   kubectl create secret generic hookstate --from-literal=app-id=123456 \
#     --from-file=private-key=app.pem --from-file=webhook-secret=webhook-secret.txt
#   kubectl apply -f deploy/kubernetes.yaml
#   kubectl exec hookstate-0 -- hookstate doctor
#
# Let an Ingress reach /webhooks/github only. For several replicas, add a PostgreSQL URL to the
# secret as database-url, and set HOOKSTATE_DATABASE_URL_FILE to /etc/hookstate/database-url.
apiVersion: v1
kind: Service
metadata:
  name: hookstate
spec:
  selector: {app.kubernetes.io/name: hookstate}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hookstate
spec:
  serviceName: hookstate
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: hookstate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hookstate}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hookstate
          image: registry.example.com/hookstate:0.2.0
          ports:
            - {name: http, containerPort: 8080}
          env:
            # A folder of its own within the volume, which hookstate can make private.
            - {name: HOOKSTATE_DATA_DIR, value: /data/hookstate}
            - {name: HOOKSTATE_PRIVATE_KEY_FILE, value: /etc/hookstate/private-key}
            - {name: HOOKSTATE_WEBHOOK_SECRET_FILE, value: /etc/hookstate/webhook-secret}
            - name: HOOKSTATE_APP_ID
              valueFrom:
                secretKeyRef: {name: hookstate, key: app-id}
          # Ten minutes, because a migration comes before the port opens.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # Not the store's health: a restart mends no database.
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v1/health/ingestion, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /etc/hookstate, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: hookstate, defaultMode: 0440}
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        # SQLite needs a block volume; its locks do not hold on NFS.
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
