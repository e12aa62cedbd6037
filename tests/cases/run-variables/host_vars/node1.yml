big:
  small: {name: "{{ inventory_hostname }}", items: 1, other: 2}
  costly: "{{ lookup('pipe', 'touch ' ~ out ~ '/rendered') }}"
