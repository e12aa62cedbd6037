from: {{ 'templates' }}
