<View className="task">
  <Style>
    /* The first image would otherwise show through behind the notice that warns of it. */
    .lsf-modal-ls { background: #3a3d44 !important; }
    /* The side panels are for regions, of which there are none. */
    .lsf-sidepanels__wrapper, .lsf-tabs-panel { display: none !important; }
    .lsf-sidepanels { padding: 0 !important; }
    .lsf-main-view__annotation { padding: 8px !important; }
    .task { display: flex; gap: 12px; align-items: flex-start; }
    .photo { flex: 1 1 0; min-width: 0; }
    .form { flex: 0 0 clamp(260px, 30%, 380px); max-height: calc(100vh - 130px); overflow: auto; }
    .form .lsf-choices { margin: 0 0 4px; }
    .form .lsf-htx-richtext, .form .lsf-richtext__container { font-size: 14px; line-height: 1.35; padding: 0; }
    .flag { border-top: 1px solid #ccc; padding-top: 4px; }
    /* A photo that is being withheld is not looked at any longer. */
    .task:has(.flag input:checked) .photo { visibility: hidden; }
    .task:has(.flag input:checked) .photo::before { content: "Withheld. Answer Unsure to go on, or untick the box to see it again."; visibility: visible; }
    /* That element comes with the photo. Until then only Unsure takes a click, so that a lost photo blocks nobody. */
    .task:not(:has(.konvajs-content)) .answer .lsf-choice:not(:last-child) { pointer-events: none; opacity: 0.4; }
    .task:not(:has(.konvajs-content)) .photo::before { content: "The photo has not loaded. If it stays so, click Unsure and tell the maintainer."; }
    /* Tab and Space would tick a box. Its label still takes a click. */
    .form input[type=checkbox], .form input[type=radio] { visibility: hidden; }
    .form .ant-form-item { margin-bottom: 8px; }
    .keys { margin-top: 8px; opacity: 0.75; }
    @media (max-height: 600px) { .form { flex-basis: 40%; } }
    @media (max-width: 700px) {
      .task { display: block; }
      .form { max-height: none; }
      .lsf-editor { width: 100% !important; }
      .lsf-modal-ls__wrapper, .lsf-modal-ls__content { min-width: 0 !important; max-width: calc(100vw - 16px) !important; }
      /* Room for Submit and for the instructions. */
      .lsf-bottombar__section:has([aria-label=Undo]), .lsf-menu-header__trigger, .lsf-breadcrumbs { display: none !important; }
      .lsf-bottombar__section, .lsf-controls, .lsf-controls button { width: auto !important; min-width: 0 !important; }
    }
  </Style>
  <!-- An outline and its enlargement are part of the image, so they zoom with it, and nobody can move them. -->
  <View className="photo">
    <Image name="image" value="$image" zoom="true" zoomControl="true" maxWidth="100%" maxHeight="calc(100vh - 130px)"/>
  </View>
  <!-- Every choice has a hot key with Ctrl, so that no typing picks one. Without any, it would be given a letter. -->
  <View className="form">
    <Header value="$question" size="3"/>
    <View className="answer">
      <Choices name="answer" toName="image" choice="single-radio" showInline="true" required="true" requiredMessage="Choose an answer: click it, or press Ctrl+1, 2 or 3.">
        <Choice value="Present" alias="present" hotkey="ctrl+1"/>
        <Choice value="Absent" alias="absent" hotkey="ctrl+2"/>
        <Choice value="Unsure" alias="unsure" hotkey="ctrl+3"/>
      </Choices>
    </View>
    <View className="flag">
      <Choices name="flag" toName="image" choice="multiple">
        <Choice value="Withhold this image" alias="withhold" hotkey="ctrl+shift+h"/>
      </Choices>
    </View>
    <View visibleWhen="choice-selected" whenTagName="answer" whenChoiceValue="absent">
      <Header value="Why? (optional)" size="5"/>
      <Choices name="reason" toName="image" choice="single" showInline="true" value="$reasons"/>
    </View>
    <TextArea name="note" toName="image" placeholder="A note, then Enter. No private details." rows="1" maxSubmissions="1" editable="true"/>
    <Text name="definition" value="$definition"/>
    <View className="keys"><Text name="keys" value="Ctrl+Enter submits. Ctrl and = zooms in, Ctrl and - out."/></View>
  </View>
  <!-- The last tag that uses a field sets its type in the table of tasks, which shows thumbnails for an image. -->
  <View style="display:none"><Text name="address" value="$image"/></View>
</View>
