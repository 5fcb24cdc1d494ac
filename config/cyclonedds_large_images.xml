<?xml version="1.0" encoding="UTF-8"?>
<!-- Room for a few large frames. The kernel must allow it: sysctl -w net.core.rmem_max=67108864 -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <General>
      <MaxMessageSize>65500B</MaxMessageSize>
    </General>
    <Internal>
      <SocketReceiveBufferSize min="16MB"/>
    </Internal>
  </Domain>
</CycloneDDS>
