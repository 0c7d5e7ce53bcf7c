{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "shiftwatch.name" . }}
  {{- include "shiftwatch.metadata" . | nindent 2 }}
    {{- range $name, $value := .Values.podMonitor.labels }}
    {{ $name }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "shiftwatch.workers" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: http, path: /metrics}
{{- end }}
{{- if .Values.keda.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "shiftwatch.name" . }}
  {{- include "shiftwatch.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    kind: StatefulSet
    name: {{ include "shiftwatch.name" . }}
  minReplicaCount: {{ .Values.replicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Each step moves state between workers, which itself adds lag for a while.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 300
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies:
            - {type: Pods, value: 1, periodSeconds: 900}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "set keda.prometheusAddress" .Values.keda.prometheusAddress | quote }}
        # The comparison leaves out a lag that is unknown, which is NaN.
        query: sum(shiftwatch_lag_records{namespace="{{ .Release.Namespace }}", pod=~"{{ include "shiftwatch.name" . }}-[0-9]+"} >= 0)
        threshold: {{ .Values.keda.lagPerWorker | int64 | quote }}
{{- end }}
